import java.util.ArrayList;
import java.util.List;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.exceptions.JedisException;

/**
 * Deletes keys on a thread of its own, so that no peer's reader waits for Redis. What has gathered
 * during one command goes in the next, without a timer. Keys that fail are lost.
 */
final class Unlinker {
    private static final int KEYS_A_COMMAND = 1000;
    private static final int MOST_WAITING = 100_000;

    private final int port;
    private final String prefix;
    private final Thread thread = new Thread(this::run);
    private List<String> waiting = new ArrayList<>();

    Unlinker(int port, String table) {
        this.port = port;
        this.prefix = table + ":";
        thread.start();
    }

    String key(Object id) {
        return prefix + id;
    }

    synchronized void unlink(List<String> keys) {
        try {
            while (waiting.size() > MOST_WAITING) {
                wait();
            }
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
        }
        waiting.addAll(keys);
        notifyAll();
    }

    void close() throws InterruptedException {
        thread.interrupt();
        thread.join();
    }

    private synchronized List<String> take() throws InterruptedException {
        while (waiting.isEmpty()) {
            wait();
        }
        List<String> keys = waiting;
        waiting = new ArrayList<>();
        notifyAll();
        return keys;
    }

    private void run() {
        while (true) {
            try (Jedis redis = new Jedis(Peer.HOST, port)) {
                while (true) {
                    send(redis, take());
                }
            } catch (JedisException lost) {
                System.err.println(lost);
            } catch (InterruptedException _) {
                return;
            }
        }
    }

    private static void send(Jedis redis, List<String> keys) {
        try (var pipeline = redis.pipelined()) {
            for (int from = 0; from < keys.size(); from += KEYS_A_COMMAND) {
                int to = Math.min(from + KEYS_A_COMMAND, keys.size());
                pipeline.unlink(keys.subList(from, to).toArray(String[]::new));
            }
        }
    }
}
