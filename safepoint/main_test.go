package safepoint_test

import (
	"testing"

	"github.com/fermata-go/fermata/internal/testutil"
)

func TestMain(m *testing.M) { testutil.Main(m) }
