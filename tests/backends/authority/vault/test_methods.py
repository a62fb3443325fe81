"""The Kubernetes and AppRole logins of the real Vault. The cluster's API is a simulation."""

import json

import pytest
from mock_server import Answer, MockServer
from relay import answer_with

ACCOUNT = "system:serviceaccount:training:trainer"
ROLE = {"token_policies": ["flashstore-writer"], "token_no_default_policy": True}


@pytest.fixture(scope="module")
def approle(vault):
    """Makes a role, and gives its id."""
    vault.call("POST", "sys/auth/approle", type="approle")

    def make(name, **settings):
        vault.call("POST", f"auth/approle/role/{name}", **ROLE | settings)
        return vault.call("GET", f"auth/approle/role/{name}/role-id")["data"]["role_id"]

    return make


def secret_id(vault, role):
    return vault.call("POST", f"auth/approle/role/{role}/secret-id")["data"]["secret_id"]


def test_an_approle_logs_in_and_out(host, vault, approle, store, weights, relay):
    machine = host(
        FLASHSTORE_VAULT_ROLE_ID=approle("saver"),
        FLASHSTORE_VAULT_SECRET_ID=f"{secret_id(vault, 'saver')}\r\n",
        VAULT_ADDR=relay.url,
        VAULT_TOKEN=None,
    )
    machine.run("save", store, "model", weights)
    calls = relay.take_calls()
    assert calls.count("login") == 1 and calls[-1] == "revoke"


def test_the_file_of_a_secret_id_is_read_for_each_login(host, vault, approle, relay):
    role_id = approle("once", secret_id_num_uses=1)
    machine = host(
        FLASHSTORE_VAULT_ROLE_ID=role_id, FLASHSTORE_VAULT_SECRET_ID_FILE="id", VAULT_ADDR=relay.url
    )
    authority = machine.authority()
    for version in range(2):
        (machine.home / "id").write_text(f"\ufeff{secret_id(vault, 'once')}\r\n")
        authority.swap(version, b"a")
        vault.call("POST", "auth/token/revoke", token=relay.requests[-1].headers["x-vault-token"])
    assert relay.take_calls().count("login") == 2


def test_an_approle_may_need_no_secret_id(host, approle, store):
    role_id = approle("near", bind_secret_id=False, secret_id_bound_cidrs=["127.0.0.0/8"])
    assert host(FLASHSTORE_VAULT_ROLE_ID=role_id, VAULT_TOKEN=None).generations(store) == [1]


def test_a_wrong_secret_id_is_not_quoted_and_no_token_stands_in(host, approle, store, relay):
    role_id = approle("strict")
    machine = host(
        FLASHSTORE_VAULT_ROLE_ID=role_id, FLASHSTORE_VAULT_SECRET_ID="hush", VAULT_ADDR=relay.url
    )
    for faults in ([], [answer_with(400, errors=['invalid secret_id "hush"'])]):
        relay.next["login"] = faults
        refusal = machine.refusal("list", store)
        assert refusal.startswith("no_key") and "auth/approle" in refusal and "invalid" in refusal
        assert "hush" not in refusal and role_id not in refusal


@pytest.fixture(scope="module")
def live_tokens(vault, private_ca):
    """The tokens that the cluster vouches for when Vault asks it."""
    live = set()

    def review(request):
        token = json.loads(request.body)["spec"]["token"]
        status = {"authenticated": token in live, "audiences": ["flashstore"]}
        status["user"] = {"username": ACCOUNT, "uid": "1"}
        return Answer(201, json.dumps({"status": status}).encode())

    with MockServer(review, private_ca.server_context()) as cluster:
        vault.call("POST", "sys/auth/kubernetes", type="kubernetes")
        config = {"kubernetes_host": cluster.url, "disable_local_ca_jwt": True}
        config["kubernetes_ca_cert"] = private_ca.file.read_text()
        vault.call("POST", "auth/kubernetes/config", **config)
        bound = {"bound_service_account_names": "trainer", "audience": "flashstore"}
        bound["bound_service_account_namespaces"] = "training"
        vault.call("POST", "auth/kubernetes/role/trainer", **ROLE | bound)
        yield live


@pytest.mark.parametrize(
    ("account", "is_live", "problem"),
    [("trainer", True, None), ("other", True, "not authorized"), ("trainer", False, "denied")],
)
def test_a_pod_logs_in_as_its_service_account(
    host, verifier, live_tokens, store, weights, account, is_live, problem
):
    claims = {"namespace": "training", "serviceaccount": {"name": account, "uid": "1"}}
    token = verifier.jwt(
        "writer", aud=["flashstore"], jti=str(is_live), **{"kubernetes.io": claims}
    )
    live_tokens.update([token] * is_live)
    pod = host(FLASHSTORE_VAULT_KUBERNETES_ROLE="trainer", FLASHSTORE_VAULT_JWT_FILE="token")
    (pod.home / "token").write_text(token)
    if problem:
        refusal = pod.refusal("list", store)
        assert "auth/kubernetes as the role 'trainer'" in refusal and problem in refusal
    else:
        pod.run("save", store, "model", weights)
