flashstore_pytest(reader test_reader.py)
flashstore_pytest(kv_reader test_kv_reader.py)
flashstore_pytest(ciphertext_reader test_ciphertext.py)
flashstore_pytest(encoded_reader test_encoded.py)
