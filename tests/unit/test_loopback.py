import os
import socket

import pytest

from cellwall.model.loopback import is_from_this_user


@pytest.mark.parametrize("host", ["127.0.0.2", "::ffff:127.0.0.2"])
def test_a_connection_is_the_users_only_while_a_program_of_theirs_holds_it(host, monkeypatch):
    with socket.create_server(("127.0.0.2", 0)) as listener:
        client = socket.create_connection((host, listener.getsockname()[1]))
        with client, listener.accept()[0] as connection:
            assert is_from_this_user(connection)
            with monkeypatch.context() as as_another:
                as_another.setattr(os, "geteuid", lambda: os.getuid() + 1)
                assert not is_from_this_user(connection)
            client.close()
            assert not is_from_this_user(connection)
