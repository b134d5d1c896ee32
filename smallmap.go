package laneres

// few is how many keys, preferences or refusals a walk holds on the stack.
const few = 8

// A smallMap is an add-only map that allocates nothing for its first few
// entries. The zero value is empty.
type smallMap[K comparable, V any] struct {
	n      int
	values [few]V
	keys   [few]K
	rest   map[K]V
}

func (m *smallMap[K, V]) get(key K) (value V, ok bool) {
	for i, k := range m.keys[:m.n] {
		if k == key {
			return m.values[i], true
		}
	}
	if m.rest != nil {
		value, ok = m.rest[key]
	}
	return value, ok
}

func (m *smallMap[K, V]) has(key K) bool {
	_, ok := m.get(key)
	return ok
}

func (m *smallMap[K, V]) add(key K, value V) {
	if m.n < few {
		m.keys[m.n], m.values[m.n] = key, value
		m.n++
		return
	}
	if m.rest == nil {
		m.rest = map[K]V{}
	}
	m.rest[key] = value
}

type set[K comparable] = smallMap[K, struct{}]

func setOf[K comparable](keys []K) (s set[K]) {
	for _, k := range keys {
		s.add(k, struct{}{})
	}
	return s
}
