/*
 * opaque.h
 *	  Functions whose results may depend on a session in ways that no trial
 *shows.
 */
#ifndef BGV_OPAQUE_H
#define BGV_OPAQUE_H

extern bool bgv_tree_may_read_session(const char *tree);

#endif
