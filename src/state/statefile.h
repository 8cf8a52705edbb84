/*
 * statefile.h
 *	  Keeps shared memory across restarts.
 */
#ifndef BGV_STATEFILE_H
#define BGV_STATEFILE_H

extern void bgv_statefile_load(void);
extern bool bgv_statefile_save(void);

#endif
