// Package list is a doubly linked list whose links live in its items, so that
// moving an item between lists allocates nothing.
package list

import "iter"

// A Link is an item's place in at most one list.
type Link[T any] struct {
	Item       *T
	prev, next *Link[T]
	list       *List[T]
}

// A List is a sequence of links. The zero List is empty.
type List[T any] struct {
	front, back *Link[T]
	n           int
}

// Len returns the number of items.
func (l *List[T]) Len() int { return l.n }

// Front returns the first item, or nil.
func (l *List[T]) Front() *T {
	if l.front == nil {
		return nil
	}
	return l.front.Item
}

// Holds reports whether k is in l.
func (l *List[T]) Holds(k *Link[T]) bool { return k.list == l }

// PushBack moves k to the back of l, out of whichever list held it.
func (l *List[T]) PushBack(k *Link[T]) {
	k.Remove()
	l.insert(k, l.back, nil)
}

// PushFront moves k to the front of l, out of whichever list held it.
func (l *List[T]) PushFront(k *Link[T]) {
	k.Remove()
	l.insert(k, nil, l.front)
}

func (l *List[T]) insert(k, prev, next *Link[T]) {
	k.list, k.prev, k.next = l, prev, next
	*l.after(prev), *l.before(next) = k, k
	l.n++
}

// Remove takes k out of its list, if it is in one.
func (k *Link[T]) Remove() {
	l := k.list
	if l == nil {
		return
	}
	*l.after(k.prev), *l.before(k.next) = k.next, k.prev
	k.list, k.prev, k.next = nil, nil, nil
	l.n--
}

// after returns the pointer to what follows k, where nil stands for the list's edge.
func (l *List[T]) after(k *Link[T]) **Link[T] {
	if k == nil {
		return &l.front
	}
	return &k.next
}

func (l *List[T]) before(k *Link[T]) **Link[T] {
	if k == nil {
		return &l.back
	}
	return &k.prev
}

// All yields the items in order. The loop may remove the item it was given.
func (l *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for k := l.front; k != nil; {
			next := k.next
			if !yield(k.Item) {
				return
			}
			k = next
		}
	}
}
