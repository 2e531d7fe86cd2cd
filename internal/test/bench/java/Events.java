import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;

/**
 * Events MODE THREADS: times JFR events of three longs, per thread. The modes are plain,
 * threshold and stack. "Events file N" writes N events to a file, and gives the bytes of each.
 */
public class Events {
    @Name("bench.three")
    static class Three extends Event {
        long a, b, c;
    }

    static void emit(int depth, int n) {
        if (depth > 0) {
            emit(depth - 1, n);
            return;
        }
        for (int i = 0; i < n; i++) {
            Three e = new Three();
            e.begin();
            e.a = i;
            e.b = i & 1023;
            e.c = 42;
            e.commit();
        }
    }

    public static void main(String[] args) throws Exception {
        String mode = args[0];
        int count = Integer.parseInt(args[1]);
        boolean stack = mode.equals("stack");
        try (Recording r = new Recording()) {
            var settings = r.enable(Three.class).withoutStackTrace();
            if (stack) settings.withStackTrace();
            if (mode.equals("threshold")) settings.withThreshold(Duration.ofSeconds(1));
            r.setToDisk(mode.equals("file"));
            r.start();
            if (mode.equals("file")) {
                emit(0, count);
                r.stop();
                Path file = Path.of(System.getProperty("scratch"), "three.jfr");
                r.dump(file);
                System.out.println("sample " + (double) Files.size(file) / count);
                return;
            }
            int n = stack ? 100_000 : 2_000_000, warmUps = 4;
            for (int round = 0; round < warmUps + 3; round++) {
                Thread[] threads = new Thread[count];
                long start = System.nanoTime();
                for (int i = 0; i < count; i++) {
                    threads[i] = new Thread(() -> emit(stack ? 13 : 0, n));
                    threads[i].start();
                }
                for (Thread t : threads) t.join();
                if (round >= warmUps) System.out.println("sample " + (double) (System.nanoTime() - start) / n);
            }
        }
    }
}
