.PHONY: test-encoder

# Downloads a 90 MB model. `make test` teaches with tiny ones that it builds itself.
test-encoder: $(VENV)/.has-test
	$(BIN)/pytest -q tests/real_encoder
