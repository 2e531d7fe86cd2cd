import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.concurrent.locks.LockSupport;

/** Safepoints THREADS: asks for safepoints among busy threads. -Xlog:safepoint gives their times. */
public class Safepoints {
    static volatile boolean started;
    static volatile long sink;

    static long step(long x) {
        for (int i = 0; i < 64; i++) {
            x ^= x << 13;
            x ^= x >>> 7;
            x ^= x << 17;
        }
        return x;
    }

    static void work(long steps) {
        long x = 1;
        for (long i = 0; i < steps; i++) x = step(x);
        sink = x;
    }

    public static void main(String[] args) throws Exception {
        ThreadMXBean bean = ManagementFactory.getThreadMXBean();
        for (int i = 0; i < 20_000; i++) work(100); // so that it is compiled
        Thread[] threads = new Thread[Integer.parseInt(args[0])];
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> {
                while (!started) LockSupport.park();
                work(Long.MAX_VALUE);
            });
            threads[i].setDaemon(true);
            threads[i].start();
        }
        started = true;
        for (Thread t : threads) LockSupport.unpark(t);
        long end = System.nanoTime() + 1_000_000_000L;
        for (int i = 0; i < 3 || System.nanoTime() < end; i++) {
            Thread.sleep(1);
            bean.findMonitorDeadlockedThreads(); // a light operation that needs a safepoint
        }
        Runtime.getRuntime().halt(0);
    }
}
