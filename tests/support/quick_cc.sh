#!/bin/sh
# A KILN_CC that barely optimises, and so compiles a kernel in under half the time.
exec cc "$@" -Og
