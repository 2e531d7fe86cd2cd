package evidence_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/internal/event/evidence"
	"github.com/fermata-go/fermata/safepoint"
)

func TestAHungDiskCostsASecondAndNoOtherRecorder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer evidence.Register(func(ctx context.Context) { <-ctx.Done() })()
		saved := false
		defer evidence.Register(func(ctx context.Context) { saved = ctx.Err() == nil })()
		began := time.Now()
		evidence.Save()
		assert.Equal(t, time.Second, time.Since(began))
		assert.True(t, saved)
	})
}

func TestNoPauseWaitsForTheDisk(t *testing.T) {
	saves := 0
	defer evidence.Register(func(context.Context) { saves++ })()
	s := safepoint.New()
	require.NoError(t, s.StopTheWorld(t.Context(), "op", func(context.Context) error {
		evidence.Save()
		assert.Equal(t, 0, saves)
		return nil
	}))
	assert.Equal(t, 1, saves)
	require.NoError(t, s.Handshake(t.Context(), "op", s.Register("w"), func(*safepoint.Worker) {
		evidence.Save()
		assert.Equal(t, 1, saves)
	}))
	assert.Equal(t, 2, saves)
	require.NoError(t, s.Quiesce(t.Context(), "op"))
	assert.Equal(t, 2, saves, "an operation that goes well saves nothing")
}
