from typing import Any

from django.core.management.base import CommandError, CommandParser

from memoryhub.accounts import tokens
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Membership, Scope, users_named
from memoryhub.ops.management.base import RefusingCommand


class Command(RefusingCommand):
    help = "Make an API token for an account, and print it alone on the last line."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--scope", default=Scope.WRITE.value, choices=Scope.values)
        parser.add_argument("--project", metavar="SLUG", help="By default, every project of the account.")

    def handle(self, *, name: str, scope: str, project: str | None, **_: Any) -> None:
        memberships = Membership.objects.filter(user__in=users_named(name))
        member = (memberships.filter(project__slug=project) if project else memberships).first()
        if member is None:
            raise CommandError(f"“{name}” is not a member of {project or 'any project'}. Use add_user first.")
        _token, secret = tokens.issue_token(
            member.user,
            name="Made at the console",
            scope=Scope(scope),
            everywhere=project is None,
            actor=Actor.console(member.project),
        )
        self.stdout.write(secret)
