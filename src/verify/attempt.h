/*
 * attempt.h
 *	  Database work whose failure must not end a pass.
 */
#ifndef BGV_ATTEMPT_H
#define BGV_ATTEMPT_H

typedef void (*BgvWork)(void *argument);

extern ErrorData *bgv_attempt(BgvWork work, void *argument);
extern bool bgv_error_is_passing(const ErrorData *error);

#endif
