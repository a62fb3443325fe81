/* A machine's settings, and a Vault's answers to a read of a record and then to its swap. */
#include <flashstore/sys/authority.h>

#include "backends/authority/vault/records.h"
#include "tests/fuzz/backends/simulated_machine.h"
#include "tests/fuzz/backends/simulated_server.h"

static uint8_t record[FLASHSTORE_MAX_RECORD_BYTES];

/* A write's body, in the place of a read's "data", gives the same record again. */
static void require_round_trip(size_t size)
{
    static uint8_t again[FLASHSTORE_MAX_RECORD_BYTES];
    secret_write write;
    require_ok(secret_write_create("/a \"store\"", 1, record, size, &write));
    vault_reply reply = {.document = json_pack("{so}", "data", json_loads(write.body, 0, NULL))};
    size_t again_bytes;
    require(secret_decode(&reply, again, &again_bytes));
    require(fuzz_equal((fuzz_bytes){again, again_bytes}, record, size));
    vault_reply_free(&reply);
    secret_write_free(&write);
}

static flashstore_status read_and_swap(vault_records *records)
{
    size_t size;
    uint64_t version;
    TRY(vault_url_parse("vault://secret/keys", &records->url));
    TRY(vault_session_open(&(flashstore_vault_options){0}, &records->session));
    TRY(vault_record_read(records, "/store", record, &size, &version));
    require_round_trip(size);
    return vault_record_swap(records, "/store", version, record, size);
}

bool fuzz_one(fuzz_bytes input)
{
    machine_take(&input);
    server_will_answer(input);
    vault_records *records = fuzz_allocate(sizeof *records);
    bool accepted = read_and_swap(records) == FLASHSTORE_OK;
    vault_session_close(&records->session);
    return accepted;
}

#define ADDRESS "VAULT_ADDR=http://127.0.0.1:9/\n"
#define OK(json) NEXT ANSWER(200, json)
#define ALONE OK("{\"ha_enabled\":false}")
#define MOUNT OK("{\"data\":{\"path\":\"secret/\",\"options\":{\"version\":\"2\"}}}")
/* The id is what a write draws here. */
#define SECRET(version)                                                                            \
    OK("{\"data\":{\"data\":{\"record\":\"cmVjb3Jkcw==\",\"write\":"                               \
       "\"72727272727272727272727272727272\"},\"metadata\":{\"version\":" #version                 \
       ",\"destroyed\":false,\"deletion_time\":\"\"}}}")
#define WRITTEN OK("{\"data\":{\"version\":2}}")
#define REFUSED(status, reason) NEXT ANSWER(status, "{\"errors\":[\"" reason "\"]}")

/* clang-format off */
void fuzz_make_seeds(void)
{
    fuzz_seed_text(
        ADDRESS "VAULT_TOKEN=t\nVAULT_NAMESPACE=a//b\nVAULT_CLIENT_TIMEOUT=1m30s\n"
        "VAULT_MAX_RETRIES=2\nVAULT_CACERT=/ca\nVAULT_TLS_SERVER_NAME=localhost\nVAULT_CLIENT_CERT=c"
        NEXT NEXT "-----BEGIN CERTIFICATE-----" ALONE MOUNT SECRET(1) WRITTEN);
    fuzz_seed_text(
        ADDRESS "HOME=/h" NEXT NEXT "\xef\xbb\xbftoken\r\n"
        OK("{\"ha_enabled\":true,\"is_self\":false,\"leader_address\":\"http://127.0.0.1:8\"}") ALONE
        NEXT "HTTP/1.1 307\nLocation: http://127.0.0.1:7/v1\n\n" MOUNT
        REFUSED(403, "permission denied") SECRET(1)
        REFUSED(400, "check-and-set parameter did not match") SECRET(3) SECRET(2));
    fuzz_seed_text(
        ADDRESS "FLASHSTORE_VAULT_JWT_COMMAND=print\nFLASHSTORE_VAULT_ROLE=r\n"
        "FLASHSTORE_VAULT_AUTH_MOUNT=auth/m" NEXT NEXT "a.b.c" ALONE
        OK("{\"auth\":{\"client_token\":\"t\",\"lease_duration\":3600}}")
        REFUSED(503, "Vault is sealed") MOUNT SECRET(1) WRITTEN);
}
/* clang-format on */
