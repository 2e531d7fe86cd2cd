import java.util.concurrent.locks.LockSupport;

/** Times Thread.getState on another thread. */
public class State {
    static volatile long sink;

    static void read(Thread t, int n) {
        long sum = 0;
        for (int i = 0; i < n; i++) sum += t.getState().ordinal();
        sink = sum;
    }

    public static void main(String[] args) {
        Thread t = new Thread(LockSupport::park);
        t.setDaemon(true);
        t.start();
        for (int i = 0; i < 20_000; i++) read(t, 1000);
        int n = 100_000_000;
        for (int round = 0; round < 5; round++) {
            long start = System.nanoTime();
            read(t, n);
            if (round >= 2) System.out.println("sample " + (double) (System.nanoTime() - start) / n);
        }
    }
}
