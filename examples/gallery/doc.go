// Package gallery is a collection of concurrency bugs that tasktest can find. Each bug is a small
// program that comes with its fix. The package's tests check that tasktest finds every bug, and
// that every fixed program passes. The programs are in the test files, so the package exports
// nothing.
//
// To see how tasktest reports a bug, run this command from the root of the repository. The test is
// meant to fail.
//
//	go test ./examples/gallery -run TestBug/lock_order
//
// To print a table of how many runs tasktest needs to find each bug, run:
//
//	make gallery
//
// The manual has a copy of that table, at
// https://github.com/cotask/cotask/blob/main/docs/testing.md#in-the-gallery.
package gallery
