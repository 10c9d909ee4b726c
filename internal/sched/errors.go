package sched

import (
	"context"
	"errors"
	"fmt"

	"github.com/cotask/cotask/internal/failure/cancelerr"
	"github.com/cotask/cotask/internal/failure/errtree"
	"github.com/cotask/cotask/internal/failure/report"
	"github.com/cotask/cotask/internal/failure/unwind"
	"github.com/cotask/cotask/internal/observe/outcome"
	"github.com/cotask/cotask/trycontainer"
)

// Raise returns err, unless that stands for a panic or a Goexit. Then it panics, or exits, again.
func Raise(err error) error {
	_, err = trycontainer.Of(0, err).Raise()
	return err
}

// Package task documents these errors.
var (
	ErrNotStarted  = errors.New("task not started")
	ErrDiscarded   = errors.New("task's value was discarded")
	ErrTooDeep     = errors.New("tasks are nested too deeply")
	ErrScopeClosed = errors.New("scope is closed")
	ErrScopeFull   = errors.New("scope is full")
)

// ErrInterrupted is why a task is skipped when its owner panics or exits before starting it.
var ErrInterrupted = errors.New("its owner did not get to start it")

// NotStarted returns an error that matches ErrNotStarted and why.
func NotStarted(why error) error { return errtree.Tag(ErrNotStarted, why) }

// Because returns the cause for a cancellation that cotask explains in its own words.
func Because(cause error) error { return cancelerr.Reason(context.Canceled, cause) }

// SiblingFailed returns the cause with which one task's failure cancels the others. The cause
// describes the failure but does not match it: a sibling must not take sql.ErrNoRows for its own.
func SiblingFailed(task string, err error) error {
	return Because(&siblingError{task, unwind.Unmark(err)})
}

type siblingError struct {
	task string
	err  error
}

// CancellingTask is for package taskdebug.
func (e *siblingError) CancellingTask() string { return e.task }

func (e *siblingError) Error() string {
	return fmt.Sprintf("task %q failed: %s", e.task, report.Quote(outcome.WithoutStack(e.err)))
}

// withdrawnBy returns the error of a task that will never begin, for the reason why. If its
// executor has panicked, that is the task's own panic.
func withdrawnBy(why error) error {
	if unwind.Is(why) {
		return why
	}
	return NotStarted(why)
}
