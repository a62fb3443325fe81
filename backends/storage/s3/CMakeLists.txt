if(NOT FLASHSTORE_HAVE_S3)
  flashstore_part(s3_storage SOURCES s3_url.c without_s3.c)
  return()
endif()

flashstore_part(s3_storage
                SOURCES credentials/cache.c credentials/choice.c credentials/container.c
                        credentials/fields.c credentials/instance.c credentials/process.c
                        credentials/source.c credentials/sts.c
                        checksum.c conditional.c connections.c curl_client.c page.c profile.c range.c
                        s3_storage.c s3_url.c session.c settings.c signature.c outcome.c xml.c
                LINK OpenSSL::Crypto flashstore::expat flashstore::jansson)

if(FLASHSTORE_HAVE_LIBS3)
  target_sources(flashstore_s3_storage PRIVATE libs3_client.c libs3_library.c)
  target_include_directories(flashstore_s3_storage SYSTEM PRIVATE ${s3_INCLUDE_DIR})
else()
  target_sources(flashstore_s3_storage PRIVATE without_libs3.c)
endif()
