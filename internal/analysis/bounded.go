package analysis

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fermata-go/fermata/internal/event"
)

// other stands for the names past a bound. No event or pattern can be called this.
const other = "(others)"

// entry returns the value for name, which is made if need be, or the one for [other]
// once there are limit names.
func entry[T any](m map[string]*T, name string, limit int, create func(name string) *T) *T {
	if m[name] == nil && len(m) >= limit {
		name = other
	}
	if m[name] == nil {
		m[name] = create(name)
	}
	return m[name]
}

// perType remembers a value for each type of event, so that names are compared once.
type perType[T any] struct {
	values []*T
	choose func(*event.Schema) T
}

func (p *perType[T]) of(r event.Record) T {
	if i := r.Schema().Index; i < len(p.values) && p.values[i] != nil {
		return *p.values[i]
	}
	return p.learn(r.Schema())
}

func (p *perType[T]) learn(s *event.Schema) T {
	for len(p.values) <= s.Index {
		p.values = append(p.values, nil)
	}
	p.values[s.Index] = new(p.choose(s))
	return *p.values[s.Index]
}

// top keeps the limit greatest of what it is offered, and about twice as many meanwhile.
type top[T any] struct {
	limit int
	size  func(*T) time.Duration
	least time.Duration // that can still get in
	items []T
}

func (t *top[T]) offer(item T) {
	if t.size(&item) >= t.least {
		t.items = append(t.items, item)
		if len(t.items)/2 > t.limit {
			t.least = t.size(&t.sorted()[t.limit-1]) + 1
		}
	}
}

func (t *top[T]) sorted() []T {
	slices.SortStableFunc(t.items, func(a, b T) int { return cmp.Compare(t.size(&b), t.size(&a)) })
	t.items = t.items[:min(len(t.items), t.limit)]
	return t.items
}

// texts holds one copy of each text that has come lately. A record's own text pins many other records.
type texts map[string]string

func (t *texts) copy(text string) string {
	own, known := (*t)[text]
	if !known {
		if *t == nil || len(*t) == maxRecentTexts {
			*t = texts{}
		}
		own = strings.Clone(text)
		(*t)[own] = own
	}
	return own
}

const maxRecentTexts = 1 << 14
