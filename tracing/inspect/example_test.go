package inspect_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/fermata-go/fermata/events/recording"
	"github.com/fermata-go/fermata/tracing/inspect"
)

func Example() {
	// A service gets this from its environment. Without it, the token is in a private file.
	os.Setenv("FERMATA_TOKEN", rand.Text())
	defer os.Unsetenv("FERMATA_TOKEN")

	rec, err := recording.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer rec.Close(context.Background())
	mux := http.NewServeMux()
	mux.Handle("/debug/fermata/", inspect.Handler(rec))

	server := httptest.NewServer(mux)
	defer server.Close()
	request, err := http.NewRequest(http.MethodGet, server.URL+"/debug/fermata/settings", nil)
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("FERMATA_TOKEN"))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	settings, _ := io.ReadAll(response.Body)
	fmt.Printf("%s", settings)
	// Output: default
}
