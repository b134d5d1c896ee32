package main

import (
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"example.com/laneres"
	"example.com/laneres/docs/examples/provider"
)

type tenant struct {
	name, token string
	cap         float64 // for each month
	keys        provider.Keys
	states      laneres.CredentialMap
	own         map[laneres.CredentialID]bool // the keys that are not the service's
}

// readTenants reads a JSON object of monthly caps, by tenant. Among the secrets,
// "NAME/token" is what a tenant calls with, and "NAME/CREDENTIAL" is a key of its
// own, which takes the place of the service's.
func readTenants(file string, secrets provider.Keys) (tenants []*tenant, err error) {
	var caps map[string]float64
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &caps)
	}
	if err != nil {
		return nil, fmt.Errorf(`-tenants must name a file such as {"acme": 50}: %w`, err)
	}
	for _, name := range slices.Sorted(maps.Keys(caps)) {
		t := &tenant{name: name, cap: caps[name], token: secrets[laneres.CredentialID(name+"/token")],
			keys: maps.Clone(secrets), own: map[laneres.CredentialID]bool{}}
		if t.token == "" {
			return nil, fmt.Errorf("the keys on standard input lack %q", name+"/token")
		}
		for id, key := range secrets {
			if credential, ok := strings.CutPrefix(string(id), name+"/"); ok {
				t.keys[laneres.CredentialID(credential)], t.own[laneres.CredentialID(credential)] = key, true
			}
		}
		t.states, tenants = t.keys.States(), append(tenants, t)
	}
	return tenants, nil
}

func (g *gateway) tenantOf(r *http.Request) *tenant {
	token := []byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	for _, t := range g.tenants {
		if subtle.ConstantTimeCompare(token, []byte(t.token)) == 1 {
			return t
		}
	}
	return nil
}
