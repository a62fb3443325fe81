/* Which login the settings mean. No file is read, and nothing is sent. */
#include "backends/authority/vault/settings.h"

#include "tests/harness/harness.h"

static void a_pod_offers_its_service_accounts_token_unless_an_option_gives_another_way(void **state)
{
    (void)state;
    static vault_settings pod, given;
    setenv("FLASHSTORE_VAULT_KUBERNETES_ROLE", "trainer", 1);
    flashstore_vault_options options = {.address = "https://localhost"};
    assert_ok(vault_settings_read(&options, &pod));
    assert_int_equal(pod.credential_kind, JWT_FILE);
    assert_string_equal(pod.credential, "/var/run/secrets/kubernetes.io/serviceaccount/token");
    assert_string_equal(pod.auth_mount, "kubernetes");
    assert_string_equal(pod.role, "trainer");

    options.token = "token";
    assert_ok(vault_settings_read(&options, &given));
    assert_int_equal(given.credential_kind, GIVEN_TOKEN);
}

int main(void)
{
    clearenv();
    const struct CMUnitTest tests[] = {cmocka_unit_test(
        a_pod_offers_its_service_accounts_token_unless_an_option_gives_another_way)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
