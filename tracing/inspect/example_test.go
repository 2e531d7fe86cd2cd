package inspect_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/tracing/inspect"
)

func Example() {
	rec, err := recording.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close(context.Background())
	mux := http.NewServeMux()
	mux.Handle("/debug/fermata/", inspect.Handler(rec))

	server := httptest.NewServer(mux)
	defer server.Close()
	response, err := http.Get(server.URL + "/debug/fermata/settings")
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	settings, _ := io.ReadAll(response.Body)
	fmt.Printf("%s", settings)
	// Output: default
}
