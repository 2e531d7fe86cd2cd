package main

import (
	"context"
	"errors"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"time"
)

var cpuCauses = []cause{
	{name: "regexp", path: "/search", about: "a request runs a regular expression over a long text"},
	{name: "busy-cpus", path: "/product", job: (*shop).rebuildIndex, about: "background goroutines take every processor"},
	{name: "gc", path: "/feed", prepare: (*shop).loadHistory, job: (*shop).trainRecommender, about: "a job allocates fast beside a large live heap, so requests must assist the collector"},
}

var (
	descriptions = strings.Repeat("a glazed stoneware teapot with a cane handle, for six cups ", 30_000)
	searchTerms  = regexp.MustCompile(`(?i)(\w+\s+){2,6}(kettle|samovar)`)
)

func (s *shop) searchProducts(ctx context.Context) error {
	text := descriptions[:1000]
	if s.strikes("regexp") {
		text = descriptions[:1_700_000]
	}
	if matchDescriptions(text) {
		return errors.New("the shop sells only teapots")
	}
	return s.query(ctx, "SELECT * FROM products", quick)
}

func matchDescriptions(text string) bool {
	return searchTerms.MatchString(text)
}

func (s *shop) rebuildIndex(context.Context) error {
	end := time.Now().Add(2 * slow)
	return inParallel(12*runtime.GOMAXPROCS(0), func() error { return indexShard(end) })
}

func indexShard(end time.Time) error {
	hash := fnv.New64a()
	shard := []byte(descriptions[:32<<10])
	for time.Now().Before(end) {
		_, err := hash.Write(shard)
		if err != nil {
			return err
		}
	}
	return nil
}

// A purchase is a link of a list, which the collector can only mark one link at a time.
type purchase struct {
	earlier *purchase
	_       [24]byte
}

// loadHistory makes the live heap large, and slow to mark.
func (s *shop) loadHistory() {
	purchases := make([]*purchase, 2_500_000)
	for i := range purchases {
		purchases[i] = new(purchase)
	}
	rand.Shuffle(len(purchases), func(i, j int) { purchases[i], purchases[j] = purchases[j], purchases[i] })
	for _, p := range purchases {
		p.earlier = s.history
		s.history = p
	}
	runtime.GC() // so that no collection falls in the healthy load
}

func (s *shop) trainRecommender(context.Context) error {
	for end := time.Now().Add(2 * slow); time.Now().Before(end); {
		_, err := io.WriteString(io.Discard, strings.Clone(descriptions))
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) renderFeed(ctx context.Context) error {
	_, err := io.WriteString(io.Discard, strings.Clone(descriptions[:512<<10]))
	return errors.Join(err, s.query(ctx, "SELECT * FROM feed", quick))
}
