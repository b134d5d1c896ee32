package laneres_test

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"sort"
	"strings"
	"testing"

	. "example.com/laneres"
	. "example.com/laneres/internal/testkit"
)

func orderOf(r *Resolver, req Request) string {
	var ids []string
	for _, row := range Must(r.Explain(background, req)).Rows {
		ids = append(ids, string(row.Lane.ID()))
	}
	return strings.Join(ids, " ")
}

func TestOrder(t *testing.T) {
	lanes := []Declaration{
		{ID: "unpriced", Cost: Paid},
		{ID: "free", Cost: Free},
		{ID: "dear", Cost: Paid, Price: Price{Input: 1, Output: 9}},
		{ID: "cheap", Cost: Paid, Price: Price{Input: 3, Output: 3}},
		{ID: "best", Cost: Free, Quality: 1, Price: Price{Input: 1}},
		{ID: "paid-local", Cost: Paid, Local: true},
		{ID: "light", Cost: Free, Weight: 1},
		{ID: "heavy", Cost: Free, Weight: 2},
		{ID: "device", Cost: Free, Local: true},
	}
	for i := range lanes {
		lanes[i].Window, lanes[i].Reserve = 10, 1
	}
	r := resolverOf(lanes...)
	Equal(t, "open", orderOf(r, Request{}), "best unpriced dear cheap paid-local heavy light free device")
	Equal(t, "bounded", orderOf(r, Request{Work: Bounded}), "device heavy light free best paid-local cheap dear unpriced")
	Equal(t, "preferred", orderOf(r, Request{Prefer: []ID{"free", "nobody", "dear", "free"}}),
		"free dear best unpriced cheap paid-local heavy light device")
	for _, key := range []string{"a", "b", "c", "d"} {
		order := orderOf(r, Request{Affinity: key})
		Equal(t, "affinity moves only weighted equals", strings.Replace(order, "light heavy", "heavy light", 1), orderOf(r, Request{}))
	}

	many := numbered(30)
	backward := slices.Clone(many)
	slices.Reverse(backward)
	Equal(t, "many preferred", "["+orderOf(resolverOf(plainLanes(many...)...), Request{Prefer: slices.Concat(backward, many)})+"]", fmt.Sprint(backward))
}

func weighted(n int) []Declaration {
	lanes := plainLanes(numbered(n)...)
	for i := range lanes {
		lanes[i].Weight = 1 + i%4
	}
	return lanes
}

// rendezvous is the method of docs/lanes.md, written out the slow way.
func rendezvous(lanes []Declaration, key string) string {
	mix := func(h uint64) uint64 {
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		return h ^ h>>31
	}
	hash := func(s string) uint64 {
		h := fnv.New64a()
		Must(h.Write([]byte(s)))
		return mix(h.Sum64())
	}
	var ids []string
	score := map[string]float64{}
	for _, d := range lanes {
		id := string(d.ID)
		u := (float64(mix(hash(key)+3*hash(id))>>32) + 0.5) / (1 << 32)
		ids, score[id] = append(ids, id), -math.Log(u)/float64(d.Weight)
	}
	sort.SliceStable(ids, func(i, j int) bool { return score[ids[i]] < score[ids[j]] })
	return strings.Join(ids, " ")
}

func TestAffinityMatchesTheReference(t *testing.T) {
	for _, n := range []int{2, 8, 9, 50} {
		lanes := weighted(n)
		r := resolverOf(lanes...)
		for i := range 200 {
			key := fmt.Sprint("user-", i)
			Equal(t, key, orderOf(r, Request{Affinity: key}), rendezvous(lanes, key))
		}
	}
}

// Processes of different versions must agree, so these never change.
func TestAffinityVectors(t *testing.T) {
	r := resolverOf(weighted(4)...)
	for key, want := range map[string]string{
		"a":              "lane-1 lane-3 lane-2 lane-0",
		"user-42":        "lane-2 lane-0 lane-1 lane-3",
		"conversation/7": "lane-2 lane-3 lane-0 lane-1",
		"日本語":            "lane-2 lane-1 lane-3 lane-0",
	} {
		Equal(t, key, orderOf(r, Request{Affinity: key}), want)
	}
}

func TestAffinitySharesTrafficByWeight(t *testing.T) {
	r, share := resolverOf(weighted(4)...), map[ID]int{}
	for i := range 20000 {
		req := Request{Affinity: fmt.Sprint(i)}
		first := Must(r.Name(background, req)).ID()
		share[first]++
		req.Configured = func(id ID) bool { return id != "lane-3" }
		if without := Must(r.Name(background, req)).ID(); first != "lane-3" && without != first {
			t.Fatalf("taking lane-3 away moved key %d from %s to %s", i, first, without)
		}
	}
	for i, id := range numbered(4) {
		if want := 2000 * (i + 1); share[id] < want-250 || share[id] > want+250 {
			t.Errorf("%s got %d keys, want about %d", id, share[id], want)
		}
	}
}

func TestBoundedWorkPrefersLocalWhereverItIsDeclared(t *testing.T) {
	remote := with(local, func(d *Declaration) { d.ID, d.Local = "remote", false })
	for _, r := range []*Resolver{resolverOf(local, remote), resolverOf(remote, local)} {
		Equal(t, "first", Must(r.Name(background, Request{Work: Bounded, Consent: Granted()})).ID(), "local")
	}
}
