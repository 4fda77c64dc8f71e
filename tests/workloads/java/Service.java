import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

/** A service with known stacks and waits. Its one argument names a mode. See ../truth.h for what it prints. */
public final class Service {
    interface Work {
        void run() throws Exception;
    }

    static final class Cache {}

    static final class Audit {}

    static final Cache CACHE = new Cache();
    static final Audit AUDIT = new Audit();
    static final ReentrantLock LEDGER = new ReentrantLock();
    static volatile long sink;

    static void tell(String name, long value) {
        System.out.println(name + " " + value);
    }

    static void awaitGo() throws IOException {
        tell("ready", 0);
        System.in.read();
    }

    static Thread start(String name, Work work) {
        Thread thread = new Thread(() -> {
            try {
                work.run();
            } catch (Exception error) {
                throw new IllegalStateException(error);
            }
        }, name);
        thread.setDaemon(true);
        thread.start();
        return thread;
    }

    /** Java says that a thread is blocked while it still spins. */
    static void awaitAsleep(Thread thread) throws Exception {
        while (thread.getState() == Thread.State.RUNNABLE || !isAsleep(thread.getName())) {
            Thread.sleep(1);
        }
    }

    static boolean isAsleep(String name) {
        for (String task : Path.of("/proc/self/task").toFile().list()) {
            try {
                if (Files.readString(Path.of("/proc/self/task", task, "stat")).contains("(" + name + ") S")) {
                    return true;
                }
            } catch (IOException ended) {
                continue;
            }
        }
        return false;
    }

    static Thread keepWaiting(String name, Work wait) throws Exception {
        Thread waiter = start(name, wait);
        awaitAsleep(waiter);
        long began = System.nanoTime();
        Thread.sleep(300);
        // A monitor's waiter wakes a few times to look at it.
        tell(name + " least", System.nanoTime() - began - 3_000_000);
        return waiter;
    }

    static Thread holdCache() throws Exception {
        synchronized (CACHE) {
            return keepWaiting("cache", Service::waitCache);
        }
    }

    static void waitCache() {
        long began = System.nanoTime();
        synchronized (CACHE) {
            tell("cache most", System.nanoTime() - began);
        }
    }

    static Thread holdLedger() throws Exception {
        LEDGER.lock();
        try {
            return keepWaiting("ledger", Service::waitLedger);
        } finally {
            LEDGER.unlock();
        }
    }

    static void waitLedger() {
        long began = System.nanoTime();
        LEDGER.lock();
        tell("ledger most", System.nanoTime() - began);
        LEDGER.unlock();
    }

    static void holdAudit(CountDownLatch isHeld) throws InterruptedException {
        synchronized (AUDIT) {
            isHeld.countDown();
            Thread.sleep(Long.MAX_VALUE);
        }
    }

    static void waitAudit() {
        synchronized (AUDIT) {
            sink++;
        }
    }

    static void waitForNotice() throws InterruptedException {
        Object notice = new Object();
        synchronized (notice) {
            notice.wait();
        }
    }

    static void parkThreads(String batch) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(1);
        pool.submit(() -> sink++).get();
        Thread main = Thread.currentThread();
        Work[] idle = {new LinkedBlockingQueue<Object>()::take, new CountDownLatch(1)::await, Service::waitForNotice, main::join};
        for (int at = 0; at < idle.length; at++) {
            awaitAsleep(start(batch + at, idle[at]));
        }
    }

    /** Threads are parked before the trace, and as many again within it. One waits for a monitor throughout. */
    static void waits() throws Exception {
        CountDownLatch isHeld = new CountDownLatch(1);
        start("auditor", () -> holdAudit(isHeld));
        isHeld.await();
        awaitAsleep(start("audit", Service::waitAudit));
        parkThreads("earlier");
        awaitGo();
        parkThreads("later");
        holdCache().join();
        holdLedger().join();
    }

    static long scramble(long value) {
        for (int turn = 0; turn < 200; turn++) {
            value = (value ^ value >>> 7) * 0x2545f4914f6cdd1dL;
        }
        return value;
    }

    static long inner(long value) {
        return scramble(value) + 1;
    }

    static long outer(long value) {
        return inner(value) ^ inner(value + 1);
    }

    static void compute(long milliseconds) {
        for (long end = System.nanoTime() + milliseconds * 1_000_000; System.nanoTime() < end; ) {
            sink = outer(sink);
        }
    }

    /** These two are loaded, compiled and unloaded in turn, so each gets addresses that the other has had. */
    public static final class Apple implements Runnable {
        static long peel(long value) {
            return Long.rotateLeft(value * 31, 7) % 1_000_003;
        }

        @Override
        public void run() {
            for (long value = 1, turn = 0; turn < 2_000_000 && value >= 0; turn++) {
                value = peel(value + turn);
            }
        }
    }

    public static final class Pear implements Runnable {
        static long slice(long value) {
            return Long.rotateLeft(value * 37, 5) % 1_000_033;
        }

        @Override
        public void run() {
            for (long value = 1, turn = 0; turn < 2_000_000 && value >= 0; turn++) {
                value = slice(value + turn);
            }
        }
    }

    static void runAfresh(String name) throws Exception {
        URL[] classes = {Service.class.getProtectionDomain().getCodeSource().getLocation()};
        try (URLClassLoader loader = new URLClassLoader(classes, null)) {
            ((Runnable) loader.loadClass(name).getConstructor().newInstance()).run();
        }
        System.gc();
    }

    static void eatApple() throws Exception {
        runAfresh("Service$Apple");
    }

    static void eatPear() throws Exception {
        runAfresh("Service$Pear");
    }

    /** Its methods are interpreted, compiled and compiled again within the trace. */
    static void compiles() throws Exception {
        awaitGo();
        compute(500);
        for (int round = 0; round < 12; round++) {
            eatApple();
            eatPear();
        }
    }

    static void transfer(Semaphore held) throws InterruptedException {
        synchronized (CACHE) {
            held.release();
            while (!LEDGER.isLocked()) {
                Thread.sleep(1);
            }
            LEDGER.lock();
        }
    }

    static void report() {
        LEDGER.lock();
        waitCache();
    }

    static void deadlock() throws Exception {
        Semaphore held = new Semaphore(0);
        Thread first = start("transfer", () -> transfer(held));
        held.acquire();
        awaitAsleep(start("report", Service::report));
        while (!LEDGER.hasQueuedThread(first)) {
            Thread.sleep(1);
        }
        awaitAsleep(first);
        awaitGo();
    }

    static void passBytes(int depth, FileOutputStream there, FileInputStream back, int turns) throws IOException {
        if (depth > 0) {
            passBytes(depth - 1, there, back, turns);
            return;
        }
        for (int turn = 0; turn < turns; turn++) {
            there.write(1);
            back.read();
        }
    }

    /** With whoever is at the other ends of two FIFOs, once the code has been compiled. */
    static void exchange() throws IOException {
        int turns = 50_000;
        try (FileOutputStream there = new FileOutputStream("there"); FileInputStream back = new FileInputStream("back")) {
            for (int call = 0; call < turns / 2; call++) {
                passBytes(15, there, back, 2);
            }
            awaitGo();
            long start = System.nanoTime();
            passBytes(15, there, back, turns);
            tell("elapsed", System.nanoTime() - start);
            tell("turns", turns);
            tell("done", 0);
            System.in.read();
        }
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "waits":
                waits();
                break;
            case "compiles":
                compiles();
                break;
            case "exchange":
                exchange();
                break;
            default:
                deadlock();
        }
        tell("done", 0);
        System.in.read();
        System.exit(0);
    }
}
