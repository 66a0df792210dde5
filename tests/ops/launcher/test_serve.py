import socket
import stat

import pytest

from tests.support.stack import is_alive

pytestmark = pytest.mark.stack


def shell(stack, code):
    return stack.manage("shell", "--verbosity=0", "--command", code).strip()


def refusal(command):
    _, stderr = command.communicate()
    assert command.returncode == 1
    assert "Traceback" not in stderr
    return stderr


GROUP = "from django.contrib.auth.models import Group; "
ADD_GROUP = GROUP + "Group.objects.create(name='kept')"
LIST_GROUPS = GROUP + "print(*Group.objects.values_list('name', flat=True))"


@pytest.mark.slow
def test_a_stop_leaves_nothing_running_and_the_next_start_has_the_data_and_key(idle_stack):
    stack = idle_stack
    (stack.folder / "skills").mkdir()
    (stack.folder / "skills" / "__init__.py").write_text("raise SystemExit('the wrong skills')")
    stack.start()
    assert shell(stack, f"{ADD_GROUP}; from django.conf import settings; print(settings.SITE_URL)") == stack.url
    key_file = stack.home / "secret_key"
    key, processes = key_file.read_text(), stack.processes()

    assert "already running" in refusal(stack.spawn("serve"))
    assert stack.is_healthy()
    assert stack.stop() == 0
    assert not any(map(is_alive, processes))
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600

    stack.start()
    assert shell(stack, LIST_GROUPS) == "kept"
    assert key_file.read_text() == key


def test_a_taken_port_is_named_before_anything_starts(idle_stack):
    with socket.create_server(("127.0.0.1", idle_stack.port)):
        message = refusal(idle_stack.spawn("serve", "--port", str(idle_stack.port)))
    assert f"Port {idle_stack.port} is in use" in message
    assert not (idle_stack.home / "postgres").exists()


@pytest.mark.slow
def test_two_commands_at_once_set_a_new_home_up_and_leave_no_server(idle_stack):
    commands = [idle_stack.spawn("manage", "shell", "--command", code) for code in (ADD_GROUP, LIST_GROUPS)]
    assert [(command.communicate()[1], command.returncode) for command in commands] == [("", 0), ("", 0)]
    assert not (idle_stack.home / "postgres" / "postmaster.pid").exists()

    idle_stack.manage("dumpdata", "auth.Group", "--output", "groups.json")
    assert "kept" in (idle_stack.folder / "groups.json").read_text()


def test_looking_at_migrations_does_not_apply_them(idle_stack):
    plan = idle_stack.manage("showmigrations", "auth")
    assert "[ ] 0001_initial" in plan
