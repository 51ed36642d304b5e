# Shortcuts around CMake. Each first installs any Debian or Ubuntu packages that are missing.
BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= $(HOME)/.local
compile = MAKEFLAGS=--no-print-directory cmake --build $(BUILD) --parallel $(JOBS)
# Open MPI too, unless the build is to do without it, or one is already there.
mpi = $(if $(MPI_HOME)$(findstring KILN_WITH_MPI=OFF,$(CMAKE_FLAGS))$(shell \
        test -e "$$(mpicc --showme:incdirs 2>/dev/null | cut -d' ' -f1)/mpi.h" && command -v mpirun),,\
        libopenmpi-dev openmpi-bin)
unless_off = $(if $(findstring KILN_WITH_$1=OFF,$(CMAKE_FLAGS)),,$2)
formats = $(call unless_off,NETCDF,libnetcdf-dev) $(call unless_off,HDF5,libhdf5-dev) \
          $(call unless_off,ZIP,libzip-dev)

.PHONY: all demo install test package configure clean

all: configure
	@$(compile)

demo: configure
	@$(compile) --target examples_doctor_visits
	$(BUILD)/examples/doctor_visits svi --data examples/data/randhie.csv --out $(BUILD)/demo

install: configure
	@$(compile) --target kiln_installed
	cmake --install $(BUILD) --prefix "$(PREFIX)" >/dev/null
	@echo "Installed. To use it: export PKG_CONFIG_PATH=$$(dirname $$(grep /kiln.pc $(BUILD)/install_manifest.txt))"

test: all
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

package: configure
	@$(compile) --target kiln_installed
	cd $(BUILD) && cpack

configure:
	@sh tools/install_packages.sh $(mpi) $(formats)
	@cmake -S . -B $(BUILD) $(CMAKE_FLAGS)

clean:
	@$(compile) --target clean
