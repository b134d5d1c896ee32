// Package project checks the checkout as a whole: what its source may do, what
// another module can compile against it, and what its manual says.
package project

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "example.com/laneres/internal/testkit"
)

func TestMain(m *testing.M) {
	Must(0, os.Chdir("../..")) // paths are from the project's root
	m.Run()
}

// outsideModule returns a folder with a module that imports this checkout.
func outsideModule(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	files["go.mod"] = fmt.Sprintf("module outside\n\ngo 1.25\n\nrequire example.com/laneres v0.0.0\n\nreplace example.com/laneres => %q\n", Must(os.Getwd()))
	for name, text := range files {
		path := filepath.Join(dir, name)
		Equal(t, "mkdir", os.MkdirAll(filepath.Dir(path), 0o700), nil)
		Equal(t, "write", os.WriteFile(path, []byte(text), 0o600), nil)
	}
	return dir
}

func goCommand(dir string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	return string(out), err
}
