package release_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// importers are the modules, other than the root, that users import.
var importers = []string{"task/remote", "task/taskgrpc"}

func TestTheReadmesProgramAndBothCommandsInstallFromGit(t *testing.T) {
	repository, commit := publish(t)
	s := newStranger(t, repository)
	write(t, s.dir+"/main.go", goBlock.FindStringSubmatch(read(t, root+"/README.md"))[1])
	s.run(t, "go", "get", module+"/task@"+commit)
	assert.Equal(t, "ada has 3 orders", s.run(t, "go", "run", "."))

	s.run(t, "go", "install", module+"/cmd/tasktest@"+commit)
	assert.FileExists(t, filepath.Join(s.bin, "tasktest"))
	s.run(t, "go", "install", module+"/cmd/taskvet@"+commit)
	s.run(t, filepath.Join(s.bin, "taskvet"), ".")
	write(t, s.dir+"/forgotten.go", "package main\nimport \""+module+"/task\"\nfunc _() { task.NewVoid(\"lost\", nil) }\n")
	out, err := try(t, s.dir, s.env, "go", "vet", "-vettool="+filepath.Join(s.bin, "taskvet"), ".")
	require.Error(t, err)
	assert.Contains(t, out, "this task never runs")
}

// A user's build ignores the replace directive of a nested module, and takes the root at the version
// that the module requires. So the module's own tests must pass with that version.
func TestEachNestedModuleWorksWithTheRootThatItRequires(t *testing.T) {
	repository, commit := publish(t)
	for _, importer := range importers {
		t.Run(importer, func(t *testing.T) {
			s, pkg := newStranger(t, repository), module+"/"+importer
			s.run(t, "go", "get", pkg+"@"+commit)
			required := run(t, root+"/"+importer, nil, "go", "list", "-m", "-f", "{{.Version}}", module)
			require.Equal(t, required, s.version(t, module))
			// The tests of NATS permissions read the manual, which is in another module.
			out, err := try(t, s.dir, s.env, "go", "test", "-mod=mod", "-short", "-skip", "Permission", pkg)
			assert.NoError(t, err, "%s may need a newer root than %s. Commit, run make require-root, and commit again.\n%s", importer, required, out)
		})
	}
}

func TestTheCommandsOfReleaseCheckMakeAVersionThatInstalls(t *testing.T) {
	const version = "v1.999.0" // later than any real one
	repository, _ := publish(t)
	maintainer := t.TempDir()
	run(t, maintainer, nil, "git", "clone", repository, ".")
	steps := run(t, maintainer, nil, ".ci/release-check", version)
	run(t, maintainer, identity, "bash", "-e", "-c", steps)
	assert.NotContains(t, run(t, maintainer, nil, ".ci/release-check", version), "git tag")

	s := newStranger(t, repository)
	for _, importer := range importers {
		s.run(t, "go", "get", module+"/"+importer+"@latest")
		assert.Equal(t, version, s.version(t, module+"/"+importer))
		assert.Equal(t, version, s.version(t, module))
	}
	s.run(t, "go", "install", module+"/cmd/taskvet@"+version)
}

// A requirement takes part in the selection of a user's versions, even if only our tests need it.
func TestNoModuleThatUsersImportRequiresTheOpenTelemetrySDK(t *testing.T) {
	for _, dir := range append([]string{"."}, importers...) {
		assert.NotContains(t, read(t, filepath.Join(root, dir, "go.mod")), "go.opentelemetry.io/otel/sdk", dir)
	}
}

func TestTheSDKTestsRunWithTheOldestAPI(t *testing.T) {
	api := func(dir string) string { return run(t, dir, nil, "go", "list", "-m", "go.opentelemetry.io/otel") }
	assert.Equal(t, api(root), api("../otel"))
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
