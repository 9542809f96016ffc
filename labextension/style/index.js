import './agent.css';
import './changes.css';
import './controls.css';
import './notebook.css';
import './panel.css';
import './requests.css';
import './steps.css';
import './outputs.css';
