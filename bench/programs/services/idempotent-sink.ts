import { applyChanges } from './apply.js';
import { claiming } from './claiming.js';

export default claiming(applyChanges, 'all');
