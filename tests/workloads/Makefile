# Builds the workloads into OUT, as distributions build programs: optimised, without frame pointers.
OUT ?= ../../target/tmp/workloads
FLAGS = -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -Wall -Wextra -Werror

PLAIN = chain costs edges forker handlers hurried kernel_locks loader locks mixed paths queues shapes stalling states \
	storm strain twins
LAYOUTS = lld no-pie static static-pie debug exported stripped
PRODUCTS = $(PLAIN) $(LAYOUTS:%=chain-%) apple.so pear.so names-cpp names-rust names-rust-v0 \
	calls chain-exported.symbols portable locks-cpp locks-lld locks-static

# FreeBSD's compiler keeps frame pointers, and DTrace needs them.
SYSTEM ?= $(shell uname)
ifeq ($(SYSTEM),FreeBSD)
FLAGS += -fno-omit-frame-pointer $(if $(findstring debug,$(@F)),,-g0)
PRODUCTS = portable chain edges forker loader mixed paths shapes states traps apple.so pear.so \
	chain-debug chain-exported chain-exported.symbols chain-no-pie chain-stripped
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
FLAGS_exported = -fPIE -pie -rdynamic
FLAGS_stripped = $(FLAGS_exported) -s
$(LAYOUTS:%=$(OUT)/chain-%): $(OUT)/chain-%: chain.c
	$(CC) $(FLAGS) $(FLAGS_$*) $< -o $@

$(OUT)/chain-exported.symbols: $(OUT)/chain-exported
	nm $< >$@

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

$(OUT)/traps: freebsd/traps.c
	$(CC) $(FLAGS) $< -o $@

$(OUT)/calls: calls.cc
	g++ $(FLAGS) -foptimize-sibling-calls $< -o $@

$(OUT)/names-rust: names.rs
	rustc -O -D warnings $< -o $@

$(OUT)/names-rust-v0: names.rs
	rustc -O -D warnings -C symbol-mangling-version=v0 $< -o $@
