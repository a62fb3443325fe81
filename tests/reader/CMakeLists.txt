flashstore_pytest(reader test_reader.py)
