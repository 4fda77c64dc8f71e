# Builds the workloads into OUT, as distributions build programs: optimised, without frame pointers.
OUT ?= ../../target/tmp/workloads
FLAGS = -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -Wall -Wextra -Werror

PLAIN = chain costs edges handlers hurried kernel_locks loader locks mixed paths queues shapes states storm twins
LAYOUTS = lld no-pie static static-pie debug exported stripped
PRODUCTS = $(PLAIN) $(LAYOUTS:%=chain-%) apple.so pear.so names-cpp names-rust names-rust-v0 \
	calls portable locks-cpp locks-lld locks-static

ifeq ($(shell uname),FreeBSD)
PRODUCTS = portable
endif

all: $(PRODUCTS:%=$(OUT)/%)
$(PRODUCTS:%=$(OUT)/%): $(wildcard *.h) Makefile | $(OUT)
$(OUT):
	mkdir -p $@

$(PLAIN:%=$(OUT)/%): $(OUT)/%: %.c
	$(CC) $(FLAGS) $< -o $@

FLAGS_lld = -fuse-ld=lld
FLAGS_no-pie = -fno-pie -no-pie
FLAGS_static = -static
FLAGS_static-pie = -static-pie
FLAGS_debug = -g -Wl,--build-id
FLAGS_exported = -rdynamic
FLAGS_stripped = -rdynamic -s
$(LAYOUTS:%=$(OUT)/chain-%): $(OUT)/chain-%: chain.c
	$(CC) $(FLAGS) $(FLAGS_$*) $< -o $@

FLAGS_apple = -DNAME=in_apple -DBUFFER=200
FLAGS_pear = -DNAME=in_pear -DBUFFER=2000
$(OUT)/apple.so $(OUT)/pear.so: $(OUT)/%.so: plugin.c
	$(CC) $(FLAGS) $(FLAGS_$*) -shared -fPIC $< -o $@

$(OUT)/locks-lld $(OUT)/locks-static: $(OUT)/locks-%: locks.c
	$(CC) $(FLAGS) $(FLAGS_$*) $< -o $@

$(OUT)/names-cpp $(OUT)/locks-cpp: $(OUT)/%-cpp: %.cc
	g++ -std=c++20 $(FLAGS) $< -o $@

$(OUT)/portable: portable.c
	$(CC) $(FLAGS) -fno-omit-frame-pointer $< -o $@

$(OUT)/calls: calls.cc
	g++ $(FLAGS) -foptimize-sibling-calls $< -o $@

$(OUT)/names-rust: names.rs
	rustc -O -D warnings $< -o $@

$(OUT)/names-rust-v0: names.rs
	rustc -O -D warnings -C symbol-mangling-version=v0 $< -o $@
