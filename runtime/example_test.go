package runtime_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fermata-go/fermata/runtime"
	"github.com/fermata-go/fermata/safepoint"
)

func Example() {
	ctx := context.Background()
	rt := runtime.New()
	background := rt.NewGroup("background", runtime.WithSlotLimit(1))

	var sum int64
	task, err := background.Go(ctx, "sum", func(w *safepoint.Worker) error {
		for i := range int64(10_000_000) {
			sum += i
			w.Poll() // where a slice can end
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	err = task.Wait(ctx)
	fmt.Println(sum, err, rt.Close(ctx))
	// Output: 49999995000000 <nil> <nil>
}
