from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from memoryhub.accounts import members, projects
from memoryhub.accounts.access import Actor
from memoryhub.accounts.models import Role
from memoryhub.ops.management.base import RefusingCommand


class Command(RefusingCommand):
    help = "Add a person or a machine account to a project. The account and the project are made if they are new."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--role", required=True, choices=Role.values)
        parser.add_argument("--project", default=projects.DEFAULT_SLUG, metavar="SLUG")
        parser.add_argument("--password", default="", help="Without one, a person can use only tokens.")

    @transaction.atomic
    def handle(self, *, name: str, role: str, project: str, password: str, **_: Any) -> None:
        actor = Actor.console(projects.ensure_project(project))
        member = members.add_member(name, Role(role), password=password, actor=actor)
        self.stdout.write(f"Added {member} to {project} with the {role} role.")
