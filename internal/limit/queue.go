package limit

import (
	"container/heap"
	"time"
)

// A Waiter is a turn that may wait in several queues at once.
type Waiter struct {
	End     time.Time // of its patience; the soonest goes first
	Arrival uint64    // breaks ties
	Wake    chan struct{}
}

func (w *Waiter) before(other *Waiter) bool {
	return w.End.Before(other.End) || w.End.Equal(other.End) && w.Arrival < other.Arrival
}

// A Place is a waiter's place in one queue. The zero value is in none.
type Place struct {
	queue  *Queue
	waiter *Waiter
	index  int
}

// A Queue orders the waiters for one lane. Only its head is ever woken, and
// that wakes the next as it leaves. The zero value is empty.
type Queue struct{ places places }

// Len returns the number of waiters.
func (q *Queue) Len() int { return len(q.places) }

// Ahead reports whether another waiter comes before w, which need not have joined.
func (q *Queue) Ahead(w *Waiter) bool { return q.Len() > 0 && q.places[0].waiter.before(w) }

// Join puts w in the queue at p, unless p is in a queue already.
func (q *Queue) Join(p *Place, w *Waiter) {
	if p.queue == nil {
		p.queue, p.waiter = q, w
		heap.Push(&q.places, p)
	}
}

// Leave takes p out of its queue, if it is in one.
func (p *Place) Leave() {
	if q, wasHead := p.queue, p.index == 0; q != nil {
		heap.Remove(&q.places, p.index)
		if *p = (Place{}); wasHead {
			q.Wake()
		}
	}
}

// Wake tells the head that there may be room. It never blocks.
func (q *Queue) Wake() {
	if q.Len() > 0 {
		select {
		case q.places[0].waiter.Wake <- struct{}{}:
		default:
		}
	}
}

// places is a [heap.Interface].
type places []*Place

func (h places) Len() int           { return len(h) }
func (h places) Less(i, j int) bool { return h[i].waiter.before(h[j].waiter) }

func (h places) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *places) Push(x any) {
	p := x.(*Place)
	p.index, *h = len(*h), append(*h, p)
}

func (h *places) Pop() any {
	last := len(*h) - 1
	p := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return p
}
