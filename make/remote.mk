# make test-flink FLINK=1.20
FLINK ?= 2.0
FLINK_JARS = .cache/flink-$(FLINK)

# Where the program $(1) is missing, installs Debian's package $(2), or says to.
need = command -v $(1) >/dev/null \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy $(2); } \
	|| { echo "$(1) is needed: install $(2)" >&2; exit 1; }

.PHONY: test-cloud test-flink test-spark flink-jars

test-cloud: $(VENV)/.has-cloudtest
	@$(call need,systemd-analyze,systemd)
	$(BIN)/pytest -q tests/cloud tests/dataflow tests/deploy

test-flink: $(VENV)/.has-cloudtest flink-jars
	FLINK=$(FLINK) $(BIN)/pytest -q tests/flink

test-spark: $(VENV)/.has-sparktest
	@$(call need,java,default-jre-headless)
	$(BIN)/pytest -q tests/spark

flink-jars: $(FLINK_JARS)/.complete
	@$(call need,java,default-jre-headless)

$(FLINK_JARS)/.complete: tests/flink/pom.xml
	@$(call need,mvn,maven)
	rm -rf $(FLINK_JARS)
	mvn --quiet --batch-mode --file $< -Dflink=$(FLINK) dependency:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory="$(abspath $(FLINK_JARS))"
	@touch $@
