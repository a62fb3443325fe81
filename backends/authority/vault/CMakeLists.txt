if(NOT FLASHSTORE_HAVE_VAULT)
  flashstore_part(vault_authority SOURCES vault_url.c without_vault.c)
  return()
endif()

flashstore_part(vault_authority
                SOURCES active_node.c certificates.c link.c login.c records.c reply.c secret.c
                        session.c settings.c vault_authority.c vault_url.c
                LINK flashstore::jansson OpenSSL::Crypto)
