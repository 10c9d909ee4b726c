package release_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

func TestInstall(t *testing.T) {
	checkout, err := filepath.Abs(root)
	require.NoError(t, err)
	readme := goBlock.FindStringSubmatch(read(t, root+"/README.md"))[1]

	// A module cache of its own keeps made-up versions out of the real one, which serves as a proxy.
	proxies := "file://" + run(t, ".", nil, "go", "env", "GOMODCACHE") + "/cache/download," + run(t, ".", nil, "go", "env", "GOPROXY")
	isolated := func(more ...string) []string {
		return append([]string{"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "GOSUMDB=off", "GOPROXY=" + proxies}, more...)
	}

	t.Run("from a zip", func(t *testing.T) {
		const version = "v0.0.0-test"
		proxy := t.TempDir()
		base := filepath.Join(proxy, module, "@v", version)
		write(t, base+".mod", read(t, root+"/go.mod"))
		write(t, base+".info", `{"Version":"`+version+`"}`)
		var archive strings.Builder
		require.NoError(t, zip.CreateFromDir(&archive, gomodule.Version{Path: module, Version: version}, checkout))
		write(t, base+".zip", archive.String())

		env := isolated("GOPROXY=file://" + proxy + "," + proxies)
		dir := filepath.Dir(write(t, t.TempDir()+"/main.go", readme))
		write(t, dir+"/go.mod", "module stranger\ngo 1.26.0\nrequire "+module+" "+version+"\n")
		assert.Contains(t, run(t, dir, env, "go", "run", "-mod=mod", "."), "ada has 3 orders")
	})

	t.Run("from git", func(t *testing.T) {
		repository := t.TempDir()
		git := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=" + checkout}
		run(t, repository, nil, "git", "init", "--bare", "--initial-branch=main")
		run(t, checkout, git, "git", "add", "--all")
		run(t, checkout, git, "git", "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "--message=test")

		bin := t.TempDir()
		env := isolated("GOBIN="+bin, "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
		dir := filepath.Dir(write(t, t.TempDir()+"/main.go", readme))
		run(t, dir, env, "go", "mod", "init", "stranger")
		run(t, dir, env, "go", "get", module+"/task@main")
		assert.Equal(t, "ada has 3 orders", run(t, dir, env, "go", "run", "."))

		run(t, dir, env, "go", "install", module+"/cmd/tasktest@main")
		assert.FileExists(t, filepath.Join(bin, "tasktest"))
		run(t, dir, env, "go", "install", module+"/cmd/taskvet@main")
		run(t, dir, env, filepath.Join(bin, "taskvet"), ".")
		write(t, dir+"/forgotten.go", "package main\nimport \""+module+"/task\"\nfunc _() { task.NewVoid(\"lost\", nil) }\n")
		out, err := try(t, dir, env, "go", "vet", "-vettool="+filepath.Join(bin, "taskvet"), ".")
		require.Error(t, err)
		assert.Contains(t, out, "this task never runs")
	})
}

func TestImportersCompileInOnlyMultierrAndTheOpenTelemetryAPI(t *testing.T) {
	modules := func(packages ...string) []string {
		return strings.Fields(run(t, root, nil, append([]string{"go", "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, packages...)...))
	}
	allowed := append(modules("go.uber.org/multierr", "go.opentelemetry.io/otel"), module)
	assert.NotContains(t, allowed, "go.opentelemetry.io/otel/sdk")
	assert.Subset(t, allowed, modules("./task/...", "./promise", "./cancel", "./executor", "./safepoint", "./trycontainer"))
	assert.NotContains(t, strings.Fields(run(t, root, nil, "go", "list", "-deps", "./task")), "database/sql")
}
