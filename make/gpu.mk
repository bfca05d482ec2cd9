.PHONY: test-gpu test-gpu-image bench-gpu

test-gpu: $(VENV)/.has-test
	$(BIN)/pytest -q tests/gpu

# With the PyTorch and the Triton that the GPU image pins.
test-gpu-image: | $(BIN)/uv
	$(call test_apart,$(shell sed -nE 's/^ARG (TORCH|TRITON)=//p' deploy/Dockerfile),tests/gpu)

# make bench-gpu BENCH_GPU='--input reviews.jsonl.gz'
bench-gpu: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.gpu $(BENCH_GPU)
