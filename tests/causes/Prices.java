import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.LockSupport;

/** An HTTP service whose cache is refreshed, slowly, under the monitor that every request needs. */
public final class Prices {
    private static final Map<String, Long> CACHE = new HashMap<>();

    private static void refreshPrices() {
        synchronized (CACHE) {
            LockSupport.parkNanos(40_000_000);
            CACHE.put("/", System.nanoTime());
        }
    }

    private static long lookUp(String path) {
        synchronized (CACHE) {
            return CACHE.getOrDefault(path, 0L);
        }
    }

    private static void handle(HttpExchange exchange) throws IOException {
        lookUp(exchange.getRequestURI().getPath());
        exchange.sendResponseHeaders(204, -1);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException, InterruptedException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 18080), 64);
        server.createContext("/", Prices::handle);
        server.setExecutor(Executors.newFixedThreadPool(24));
        server.start();
        while (true) {
            refreshPrices();
            Thread.sleep(5);
        }
    }
}
