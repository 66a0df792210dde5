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
        parser.add_argument("--environment", default=tokens.PRODUCTION, help="Where it resolves. It has one project.")

    def handle(self, *, name: str, scope: str, project: str | None, environment: str, **_: Any) -> None:
        memberships = Membership.objects.filter(user__in=users_named(name))
        memberships = memberships.filter(project__slug=project) if project else memberships
        member = memberships.filter(project__environments__name=environment).first() or memberships.first()
        if member is None:
            raise CommandError(f"“{name}” is not a member of {project or 'any project'}. Use add_user first.")
        _token, secret = tokens.issue_token(
            member.user,
            name="Made at the console",
            scope=Scope(scope),
            everywhere=project is None and environment == tokens.PRODUCTION,
            environment=environment,
            actor=Actor.console(member.project),
        )
        self.stdout.write(secret)
