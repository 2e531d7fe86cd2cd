package tracing_test

import (
	"testing"

	"github.com/fermata-go/fermata/internal/test/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }
