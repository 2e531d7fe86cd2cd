package main

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fermata-go/fermata/safepoint"
)

func TestNoReaderSeesAnUnmappedTable(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), 50, 4, &out))
	assert.Regexp(t, `^50 tables unmapped under [1-9]\d* reads`, out.String())
}

func TestASwapThatTimesOutLeavesTheTableMapped(t *testing.T) {
	old, err := newTable(t.TempDir(), 7)
	require.NoError(t, err)
	s := &store{sync: safepoint.New(safepoint.WithTimeout(time.Millisecond), safepoint.OnStall(func(*safepoint.StallError) {}))}
	s.current.Store(old)
	w := s.sync.Register("slow reader")
	defer w.Close()
	require.NoError(t, w.Enter(t.Context()))

	require.ErrorIs(t, s.swap(t.Context(), nil), context.DeadlineExceeded)
	got, err := old.lookUp(3)
	require.NoError(t, err)
	assert.Equal(t, entry(7, 3), got)
	assert.Equal(t, []string{"slow reader"}, s.sync.PendingQuiesce()[0].Workers)
}
