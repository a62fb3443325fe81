# Tests of the RocksDB backend, where FLASHSTORE_HAVE_ROCKSDB is set.
