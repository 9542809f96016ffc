"""The gate's rules, as pure functions. No connection is tried."""

import pytest

from cellwall import SandboxError
from cellwall.model.addresses import Reach, address_of, reach_of, why_not_reached
from cellwall.model.destinations import canonical, covers, openings_of, why_never_opened
from cellwall.model.profile import Profile, check
from cellwall.model.rules import Restrictions, rules_of
from cellwall.model.settings import Settings
from cellwall.session.outside.sought_hosts import destinations_sought

REACHES = {
    Reach.PUBLIC: "8.8.8.8 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808",
    Reach.PRIVATE: "10.0.0.5 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1 fec0::1 ::ffff:10.0.0.5 64:ff9b::a00:5 2002:a00:5::",
    Reach.LOOPBACK: "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 2002:7f00:1::",
    Reach.NEVER: "169.254.169.254 fe80::1%eth0 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 100.100.100.200 168.63.129.16 fd00:ec2::254 0.0.0.0 0.1.2.3 :: ::127.0.0.1 224.0.0.1 255.255.255.255 ff02::1",
}


@pytest.mark.parametrize(
    ("reach", "text"), [(reach, each) for reach, listed in REACHES.items() for each in listed.split()]
)
def test_an_address_is_reached_only_as_its_kind_allows(reach, text):
    address = address_of(text)
    assert reach_of(address) is reach
    by_name, as_such = (
        why_not_reached("a.example", address, 80, [(host, 80)], False) for host in ("a.example", str(address))
    )
    assert (by_name is None, as_such is None) == (reach is Reach.PUBLIC, reach is not Reach.NEVER)
    assert (why_never_opened(canonical(text), ()) is None) == (reach is not Reach.NEVER)
    assert why_not_reached("a.example", address, 80, [(str(address), 80)], True)[1] is None


def test_a_private_address_is_granted_port_by_port_and_jupyters_port_never():
    address, pinned = address_of("10.0.0.5"), openings_of([canonical(" DB.corp:22@10.0.0.5")])
    assert why_not_reached("db.corp", address, 22, [("10.0.0.5", 5432)], False)[1] == "db.corp:22@10.0.0.5"
    assert [bool(why_not_reached(host, address, 22, pinned, False)) for host in ("db.corp", "b.corp")] == [
        False,
        True,
    ]
    assert why_never_opened("db.corp:80@169.254.169.254", ())
    assert [
        bool(why_never_opened(each, {8888}))
        for each in ("127.0.0.1:8888", "[::1]:8888", "127.0.0.1:8889", "metadata.google.internal")
    ] == [True, True, False, True]


@pytest.mark.parametrize(
    ("typed", "meant"),
    {
        " API.Example.com. ": "api.example.com",
        "https://api.example.com/": "api.example.com:443",
        "LOCALHOST:05432": "127.0.0.1:5432",
        "*.Example.com:8443": "*.example.com:8443",
        "[0:0::1]:80": "[::1]:80",
        "bücher.example": "xn--bcher-kva.example",
        "аpple.com": "xn--pple-43d.com",
    }.items(),
)
def test_a_destination_has_one_spelling(typed, meant):
    assert canonical(typed) == canonical(meant) == meant


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "*",
        "*.com",
        "a.*.com",
        "127.1",
        "0x7f.0.0.1",
        "2130706433",
        "010.0.0.1",
        "10.0.0.0/8",
        "a.example:0",
        "a.example:65536",
        "a.example:",
        "a.example/path",
        "me:secret@a.example",
        "a b",
        "a\u202e.example",
        5,
    ],
)
def test_what_is_no_destination_is_refused(typed):
    with pytest.raises(ValueError) as refusal:
        canonical(typed)
    assert "secret" not in str(refusal.value)


def test_what_a_grant_covers():
    granted = ["example.com", "*.corp.example:5432"]
    yes = ["example.com", "example.com:443", "a.b.corp.example:5432"]
    no = ["example.com:22", "www.example.com", "corp.example:5432", "xcorp.example:5432", "a.corp.example"]
    assert [each for each in yes + no if covers(granted, each)] == yes
    rules = Restrictions(rules_of(["network:*.example.com", "network:*:22", "network:[::1]"]))
    assert [
        bool(rules.why_refused("network", each))
        for each in ("a.example.com:1", "b.org:22", "[::1]:5", "b.org")
    ] == [True, True, True, False]


def test_the_profiles_keys_as_people_type_them(policy):
    profile = check(
        Profile, {"network": "A.example, b.example:81", "packages": "Ruamel.YAML >= 1, <2, a[x,y] b"}, ""
    )
    assert (profile.network, profile.packages) == (
        ["a.example", "b.example:81"],
        ["ruamel-yaml<2,>=1", "a[x,y]", "b"],
    )
    policy(forbid=["network:HTTPS://Bad.example"])
    secret = {"value": "hunter2", "hosts": ["a.example"]}
    for values, problem in [
        ({"network": ["169.254.169.254"]}, "link-local"),
        ({"network": "any"}, "must be named"),
        ({"network": ["bad.example"]}, "forbids"),
        ({"secrets": {"K": secret}}, "Only the SDK"),
        ({"secrets": {"K": {"value": "hunter2"}}}, "needs `hosts`"),
        ({"secrets": {"K": "hunter2"}}, "give a mapping"),
        ({"secrets": {"K": secret}, "env": {"K": "1"}}, "in `env` too"),
    ]:
        with pytest.raises(SandboxError, match=problem) as refusal:
            Settings.check(values)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("reported", "code", "error", "sought"),
    [
        (["db.corp"], "psycopg2.connect(host='db.corp', port=6543)", "OperationalError", ["db.corp:6543"]),
        (["db.corp"], "psycopg2.connect(host='db.corp')", "OperationalError", ["db.corp:5432"]),
        (["a.example", "a.example:8080"], "", "", ["a.example:8080"]),
        (["127.0.0.1:8000"], "", "", []),
        (
            [],
            "",
            'connection to server at "10.0.0.5", port 5432 failed: Network is unreachable',
            ["10.0.0.5:5432"],
        ),
        ([], "# !wget http://10.0.0.5:81/x", "", []),
        (["not a name", "127.64.0.1:80"], "", "x", []),
    ],
)
def test_what_a_cell_sought(reported, code, error, sought):
    assert destinations_sought(reported, code, error) == sought
