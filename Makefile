# Shortcuts around CMake. Each first installs any Debian or Ubuntu packages that are missing.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
compile = MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)

.PHONY: all demo test package configure clean

all: configure
	@$(compile)

demo: configure
	@$(compile) --target examples_doctor_visits
	$(BUILD)/examples/doctor_visits svi --data examples/data/randhie.csv --out $(BUILD)/demo

test: all
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

package: configure
	@$(compile) --target kiln
	cd $(BUILD) && cpack

configure:
	@sh tools/install_packages.sh
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS)

clean:
	@$(compile) --target clean
