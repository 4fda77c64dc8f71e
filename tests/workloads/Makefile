# Builds the workloads into OUT, as distributions build programs: optimised, without frame pointers.
OUT ?= ../../target/tmp/workloads
FLAGS = -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -pthread -Wall -Wextra -Werror

PLAIN = bursts chain costs critical culprits edges forker handlers hurried kernel_locks loader locks mixed objects paths queues shapes stalling states \
	storm strain twins
LAYOUTS = lld no-pie static static-pie debug exported stripped bare split packaged
PRODUCTS = $(PLAIN) $(LAYOUTS:%=chain-%) apple.so pear.so spinlock.so names-cpp names-rust names-rust-v0 \
	calls chain-exported.symbols portable locks-cpp locks-lld locks-static chain-mini oddities oddities-debug-frame
MUSL = chain-musl chain-musl-static locks-musl locks-musl-static culprits-musl ld-musl.so
# By Debian's Go and by the newest, each with C and, stripped, without.
GO_PROGRAMS = go-old go-old-stripped $(if $(NEW_GO),go-new go-new-stripped)

# FreeBSD's compiler keeps frame pointers, and DTrace needs them.
SYSTEM ?= $(shell uname)
ifeq ($(SYSTEM),FreeBSD)
FLAGS += -fno-omit-frame-pointer $(if $(findstring debug,$(@F)),,-g0)
PRODUCTS = portable chain edges forker loader mixed paths shapes states traps apple.so pear.so \
	chain-debug chain-exported chain-exported.symbols chain-no-pie chain-stripped
endif

all: $(PRODUCTS:%=$(OUT)/%)
runtimes: $(MUSL:%=$(OUT)/%) $(GO_PROGRAMS:%=$(OUT)/%) $(if $(JAVAC),$(OUT)/Service.class)
$(addprefix $(OUT)/,$(PRODUCTS) $(MUSL) $(GO_PROGRAMS)): $(wildcard *.h) Makefile | $(OUT)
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
FLAGS_bare = -fno-asynchronous-unwind-tables -fno-unwind-tables
FLAGS_split = -g -gsplit-dwarf
# The dwp of binutils knows no later version.
FLAGS_packaged = -gdwarf-4 -gsplit-dwarf
AFTER_packaged = && dwp -e $@ -o $@.dwp && rm $@*.dwo
$(LAYOUTS:%=$(OUT)/chain-%): $(OUT)/chain-%: chain.c
	$(CC) $(FLAGS) $(FLAGS_$*) $< -o $@ $(AFTER_$*)

$(OUT)/chain-mini: $(OUT)/chain
	objcopy --only-keep-debug $< $@.symbols
	xz -f $@.symbols
	objcopy --strip-all --add-section .gnu_debugdata=$@.symbols.xz $< $@

FLAGS_oddities-debug-frame = -g $(FLAGS_bare)
$(OUT)/oddities $(OUT)/oddities-debug-frame: oddities.c
	$(CC) $(FLAGS) $(FLAGS_$(@F)) -fno-builtin -fPIE -pie -fuse-ld=lld -ffunction-sections -Wl,--icf=all $< -o $@

# MUSL_ROOT is where Debian's musl and musl-dev are unpacked. The loader is found in the current folder.
PROCESSOR = $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
MUSL_LIB = $(MUSL_ROOT)/usr/lib/$(PROCESSOR)-linux-musl
MUSL_SHARED = $(MUSL_ROOT)/lib/$(PROCESSOR)-linux-musl
MUSL_CC = $(CC) $(FLAGS) -nostdinc -isystem $(MUSL_ROOT)/usr/include/$(PROCESSOR)-linux-musl -nostdlib -L$(MUSL_SHARED) -L$(MUSL_LIB)
MUSL_LINK = $(if $(filter %-static,$@),-static $(MUSL_LIB)/crt1.o,-Wl,--dynamic-linker=ld-musl-$(PROCESSOR).so.1 $(MUSL_LIB)/Scrt1.o)
$(OUT)/chain-musl $(OUT)/chain-musl-static: chain.c
$(OUT)/locks-musl $(OUT)/locks-musl-static: musl_locks.c
$(OUT)/culprits-musl: culprits.c
$(filter-out %.so,$(MUSL:%=$(OUT)/%)):
	$(MUSL_CC) $(MUSL_LINK) $(MUSL_LIB)/crti.o $(filter %.c,$^) -lc -lgcc $(MUSL_LIB)/crtn.o -o $@
$(OUT)/ld-musl.so:
	cp $(MUSL_SHARED)/libc.so $@

GO = env -u GOROOT GOARCH=$(if $(filter aarch64,$(PROCESSOR)),arm64,amd64) GOFLAGS=-buildvcs=false CC=$(firstword $(CC)) \
	CGO_CFLAGS='-O2 -fomit-frame-pointer -fno-optimize-sibling-calls'
GO_go-old = CGO_ENABLED=1 go build
GO_go-old-stripped = CGO_ENABLED=0 go build -ldflags='-s -w'
GO_go-new = CGO_ENABLED=1 $(NEW_GO) build -buildmode=pie
GO_go-new-stripped = CGO_ENABLED=0 $(NEW_GO) build -ldflags='-s -w'
$(GO_PROGRAMS:%=$(OUT)/%): $(wildcard go/*)
	cd go && $(GO) $(GO_$(@F)) -o $(abspath $@)

# JAVAC is that of the oldest Java.
$(OUT)/Service.class: java/Service.java | $(OUT)
	$(JAVAC) -Xlint:all -Werror -d $(OUT) $<

$(OUT)/chain-exported.symbols: $(OUT)/chain-exported
	nm $< >$@

FLAGS_apple = -DNAME=in_apple -DBUFFER=200
FLAGS_pear = -DNAME=in_pear -DBUFFER=2000
$(OUT)/apple.so $(OUT)/pear.so: $(OUT)/%.so: plugin.c
	$(CC) $(FLAGS) $(FLAGS_$*) -shared -fPIC $< -o $@

$(OUT)/spinlock.so: spinlock.c
	$(CC) $(FLAGS) -shared -fPIC $< -o $@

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
