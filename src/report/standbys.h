/*
 * standbys.h
 *	  Standbys' findings and passes, in their primary's history.
 */
#ifndef BGV_STANDBYS_H
#define BGV_STANDBYS_H

extern ErrorData *bgv_collect_standbys_history(void);

#endif
