package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"example.com/laneres"
)

// Keys are a program's keys, by the names that its lanes give them.
type Keys map[laneres.CredentialID]string

// Load reads a lanes file, and the keys from in.
func Load(lanesFile string, in *os.File) (*laneres.Resolver, Keys, error) {
	lanes, err := ReadLanes(lanesFile)
	if err != nil {
		return nil, nil, err
	}
	keys, err := readKeys(in)
	return lanes, keys, err
}

// ReadLanes reads a lanes file.
func ReadLanes(file string) (*laneres.Resolver, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the lanes file, which -lanes names: %w", err)
	}
	return laneres.Parse(data)
}

// readKeys reads a JSON object from a pipe, such as the output of a secret
// manager. A terminal or an empty pipe holds no keys.
func readKeys(in *os.File) (keys Keys, err error) {
	info, err := in.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return nil, err
	}
	if err := json.NewDecoder(in).Decode(&keys); err != nil && err != io.EOF {
		return nil, errors.New(`standard input must be a JSON object of keys: {"NAME": "KEY"}`)
	}
	if mode := info.Mode(); len(keys) > 0 && mode.IsRegular() && mode&0o044 != 0 && runtime.GOOS != "windows" {
		return nil, fmt.Errorf("the keys come from a file that others can read (mode %04o); replace them, and pipe them in or use mode 0600", mode.Perm())
	}
	return keys, nil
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
