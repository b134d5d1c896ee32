package provider

import (
	"encoding/json"
	"errors"
	"io"
	"os"

	"example.com/laneres"
)

// Keys are a program's keys, by the names that its lanes give them.
type Keys map[laneres.CredentialID]string

// Load reads a lanes file, and a JSON object of keys from a pipe, such as the
// output of a secret manager. An empty pipe holds no keys.
func Load(lanesFile string, pipe io.Reader) (*laneres.Resolver, Keys, error) {
	data, err := os.ReadFile(lanesFile)
	if err != nil {
		return nil, nil, err
	}
	var keys Keys
	if err := json.NewDecoder(pipe).Decode(&keys); err != nil && err != io.EOF {
		return nil, nil, errors.New(`standard input must be a JSON object of keys: {"NAME": "KEY"}`)
	}
	lanes, err := laneres.Parse(data)
	return lanes, keys, err
}

// States is what the resolver may know of the keys.
func (k Keys) States() laneres.CredentialMap {
	states := laneres.CredentialMap{}
	for id, key := range k {
		if key != "" {
			states[id] = laneres.CredentialAuthorized
		}
	}
	return states
}
